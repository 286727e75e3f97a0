"""This project's intents. Change them with `lfstudio intents`, which writes this class.

The old name of a renamed or merged intent stays as an alias while a module uses it.
That of a dropped intent is -1, so that a vote for it abstains.
"""

from enum import IntEnum


class Intent(IntEnum):
    """The permanent id of each intent."""

    OTHER = 0
    REFUND = 1
    CANCEL_ORDER = 2
    ARRIVED_BROKEN = 3
    RESET_PASSWORD = 4
    ORDER_OUT_FOR_DELIVERY = 5
    DISCOUNT_CODE = 6
    DELIVERY_ADDRESS = 7
    PACKAGE_NOT_ARRIVED = 8
    ITEM_IN_STOCK = 9
    RETURN_ITEM = 10
    CHARGED_TWICE = 11
    PAYMENT_FAILED = 12
    RETURN = 13
    INVOICE_FOR_ORDER = 14
    SIZE_GUIDE = 15
    MARKETING_EMAILS = 16
    CARD_DECLINED = 17
    TRACKING_NUMBER = 18
    WORKING_DAYS = 19
