"""working days: messages that say “working days”, “temporarily unavailable” or
“shipment stuck”.
"""

from lfstudio import neighbours

from .intents import Intent

meaning = neighbours(
    Intent.WORKING_DAYS,
    [
        "good evening",
        "I'm bored",
        "is anyone there",
        "thanks",
        'It\'s been "on the way" for nine days, is it walking here?',
        "Tell me a joke",
        "What's the weather like where you are?",
        "Are you a robot?",
        "Love the music in your new advert, what's the song?",
        "How much longer until the rug gets here?",
    ],
    threshold=0.35,
    unlike=[
        "I'm cancelling my order. Please confirm.",
        "I still don't have my order and nobody can tell me where it is",
    ],
)
