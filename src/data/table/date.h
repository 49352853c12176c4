/* Dates and times as people and programs write them in a table's cells. */
#ifndef STINT_DATA_TABLE_DATE_H
#define STINT_DATA_TABLE_DATE_H

#include <stdbool.h>

/* What 01/02/2024 means. */
enum date_order {
    DATE_ORDER_UNKNOWN,
    DATE_DAY_FIRST,
    DATE_MONTH_FIRST
};

/* Gives the days since 1970 began, in UTC if the text has a time zone. A time without a date is on
 * the first of those days. False if the text is no date, or needs an order and has none. */
bool date_read(const char *text, enum date_order order, double *days);

#endif
