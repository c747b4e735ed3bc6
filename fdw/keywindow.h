/*
 * keywindow.h
 *		Comparisons of an integer, date or time key with a value of another type.
 */
#ifndef WIDECOL_KEYWINDOW_H
#define WIDECOL_KEYWINDOW_H

#include "fdw/keycond.h"

/* Stored values from "low" to "high", both included; none if low is higher. */
typedef struct KeyWindow
{
	int64 low;
	int64 high;
} KeyWindow;

/* Clears *exact where a window can hold keys that fail the comparison. */
extern bool keywindow_supports(Oid key_type, Oid value_type, bool *exact);

/* The keys for which "key op value" holds. */
extern KeyWindow keywindow_of(Oid key_type, KeyOp op, Oid value_type, Datum value);

#endif
