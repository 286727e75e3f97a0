"""order out for delivery: messages that say “order out for delivery”, “delivery
date” or “order shipped”.
"""

from lfstudio import keyword, neighbours, regex

from .intents import Intent

words = keyword(Intent.ORDER_OUT_FOR_DELIVERY, ["dispatched"])

pattern = regex(Intent.ORDER_OUT_FOR_DELIVERY, r"\border.{0,40}\bweek")

meaning = neighbours(
    Intent.ORDER_OUT_FOR_DELIVERY,
    [
        "hey I ordered last week and haven't heard anything about delivery",
        "delivery is 5 days late now",
        "I'd like to know how far along my delivery is.",
        "ordered a kettle two weeks ago, still waiting for it to arrive",
        "What's the hold up with my order",
        "Hello! Just checking if my boots have been dispatched",
        "i ordered socks like 3 weeks ago lol where are they",
        "Please tell me my daughter's present is going to arrive on time",
        "My order seems to be going round in circles between sorting centres",
    ],
    threshold=0.52,
    unlike=[
        "I got the shipping email ages ago but no package",
        "order cancellation",
        "can you check were my parcel is",
    ],
)
