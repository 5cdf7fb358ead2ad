"""What a user can say about inputs that the inputs do not say themselves."""

from enum import StrEnum


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
