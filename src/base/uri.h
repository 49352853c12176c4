/* URIs in text that is about to be stored or shown. */
#ifndef STINT_BASE_URI_H
#define STINT_BASE_URI_H

/* Removes `user:password@`, in place, from each URI in the text. */
void uri_strip_credentials(char *text);

#endif
