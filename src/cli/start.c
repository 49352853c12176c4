/* The `stint` program: the library's command line, with nothing registered. */
#include "stint.h"

int main(int argc, char **argv)
{
    return stint_main(argc, argv);
}
