"""Rows in, labelled windows out: functions of flat arrays that know nothing of files or processes."""
