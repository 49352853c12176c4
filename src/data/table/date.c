#include "data/table/date.h"

#include "base/sizes.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum {
    SECONDS_IN_DAY = 86400,
    FIRST_SHORT_YEAR = 69 /* of those with two digits that are in the 1900s, as POSIX has it */
};

/* One of the three parts of a date. */
struct part {
    int value;
    int digits; /* 0 for a month's name */
};

static bool take(const char **text, const char *word)
{
    const bool found = strncasecmp(*text, word, strlen(word)) == 0;

    *text += found ? strlen(word) : 0;
    return found;
}

/* Returns how many digits there were, up to `most`. */
static int take_digits(const char **text, int most, int *value)
{
    int digits = 0;

    for (*value = 0; digits < most && isdigit((unsigned char)**text); digits++)
        *value = 10 * *value + *(*text)++ - '0';
    return digits;
}

static bool take_part(const char **text, struct part *part)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    size_t letters = 0;

    part->digits = take_digits(text, 4, &part->value);
    if (part->digits > 0)
        return part->digits != 3;

    while (isalpha((unsigned char)(*text)[letters]))
        letters++;
    for (size_t i = 0; letters >= 3 && i < COUNT_OF(months); i++) {
        if (strncasecmp(*text, months[i], letters) == 0) {
            part->value = (int)i + 1;
            *text += letters;
            return true;
        }
    }
    return false;
}

/* Returns the mark between two parts, or 0. */
static char take_mark(const char **text)
{
    const char mark = **text;

    if (take(text, ", ") || take(text, ". "))
        return mark == '.' ? '.' : ' ';
    if (!mark || !strchr("-/. ", mark))
        return 0;
    (*text)++;
    return mark;
}

static bool set_date(struct tm *date, struct part year, struct part month, struct part day)
{
    const int century = year.digits == 4 ? 0 : year.value < FIRST_SHORT_YEAR ? 2000 : 1900;

    *date = (struct tm){
        .tm_year = century + year.value - 1900, .tm_mon = month.value - 1, .tm_mday = day.value};

    /* timegm() moves a day that does not exist into another month. */
    timegm(date);
    return year.digits >= 2 && month.digits <= 2 && day.digits >= 1 && day.digits <= 2 &&
           date->tm_mon == month.value - 1 && date->tm_mday == day.value;
}

static bool take_date(const char **text, enum date_order order, struct tm *date)
{
    struct part parts[3];
    char mark;

    if (!take_part(text, &parts[0]) || !(mark = take_mark(text)) || !take_part(text, &parts[1]))
        return false;
    if (!**text)
        return parts[0].digits == 4 && parts[1].digits == 2 && mark == '-' &&
               set_date(date, parts[0], parts[1], (struct part){1, 1});

    const bool has_name = parts[0].digits == 0 || parts[1].digits == 0;
    const char second_mark = take_mark(text);
    if (!second_mark || !take_part(text, &parts[2]) ||
        (!has_name && (mark == ' ' || second_mark != mark)))
        return false;

    if (parts[0].digits == 4)
        return set_date(date, parts[0], parts[1], parts[2]);
    if (has_name)
        order = parts[0].digits == 0 ? DATE_MONTH_FIRST : DATE_DAY_FIRST;
    else if (mark == '.')
        order = DATE_DAY_FIRST;
    if (order == DATE_ORDER_UNKNOWN && parts[0].value != parts[1].value)
        return false;
    return order == DATE_DAY_FIRST ? set_date(date, parts[2], parts[1], parts[0])
                                   : set_date(date, parts[2], parts[0], parts[1]);
}

static bool take_time(const char **text, double *seconds)
{
    int hour;
    int minute;
    int second = 0;
    double fraction = 0;
    double unit = 1;

    if (take_digits(text, 2, &hour) == 0 || !take(text, ":") || take_digits(text, 2, &minute) != 2)
        return false;

    const bool has_seconds = take(text, ":");
    if (has_seconds && take_digits(text, 2, &second) != 2)
        return false;
    for (bool goes_on = has_seconds && (take(text, ".") || take(text, ","));
         goes_on && isdigit((unsigned char)**text);) {
        unit /= 10;
        fraction += unit * (*(*text)++ - '0');
    }

    take(text, " ");
    const bool is_afternoon = take(text, "pm");
    if (is_afternoon || take(text, "am")) {
        if (hour < 1 || hour > 12)
            return false;
        hour = hour % 12 + 12 * is_afternoon;
        take(text, " ");
    }
    *seconds = (hour * 60 + minute) * 60 + second + fraction;
    return minute < 60 && second <= 60 && *seconds <= SECONDS_IN_DAY;
}

static bool take_zone(const char **text, double *seconds)
{
    int hours;
    int minutes;

    if (take(text, "z"))
        return true;
    if (!take(text, "utc"))
        take(text, "gmt");

    const int sign = take(text, "+") ? 1 : take(text, "-") ? -1 : 0;
    if (sign == 0)
        return true;
    if (take_digits(text, 2, &hours) != 2)
        return false;
    take(text, ":");

    const bool is_whole = take_digits(text, 2, &minutes) != 1;
    *seconds -= sign * (hours * 60 + minutes) * 60;
    return is_whole && hours <= 14 && minutes < 60;
}

bool date_read(const char *text, enum date_order order, double *days)
{
    const bool has_date = text[strspn(text, "0123456789")] != ':';
    struct tm date = {.tm_year = 70, .tm_mday = 1};
    double seconds = 0;

    if (has_date && !take_date(&text, order, &date))
        return false;
    if (has_date && *text && !take(&text, "t") && !take(&text, ", ") && !take(&text, " "))
        return false;
    text += strspn(text, " ");
    if (*text && (!take_time(&text, &seconds) || !take_zone(&text, &seconds)))
        return false;

    *days = ((double)timegm(&date) + seconds) / SECONDS_IN_DAY;
    return !*text;
}
