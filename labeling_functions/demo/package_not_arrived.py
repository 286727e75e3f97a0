"""package not arrived: messages that say “package not arrived”, “lost package” or
“courier parcel”.
"""

from lfstudio import neighbours

from .intents import Intent

meaning = neighbours(
    Intent.PACKAGE_NOT_ARRIVED,
    [
        "the courier says they don't have my parcel, so who does",
        "Where on earth is my package??",
        "hi, can you tell me where my package is",
        "no sign of my package",
        "My parcel has been at the local hub for five days without moving",
        "My neighbour doesn't have it, it's not in the porch, and yet tracking says delivered",
        "The app says my package was handed to a resident but I live alone and never got it",
        "Could you tell me whether the printer has been shipped or not?",
        'Does "in transit to next facility" mean my package is close?',
        "the map shows my package in another country, is that normal",
    ],
    threshold=0.52,
    unlike=[
        "Was my order dispatched? I didn't get a shipping confirmation",
        "I need to change my delivery address",
    ],
)
