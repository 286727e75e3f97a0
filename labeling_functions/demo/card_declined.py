"""card declined: messages that say “card declined”, “card error” or “accept card”."""

from lfstudio import neighbours, regex

from .intents import Intent

pattern = regex(Intent.CARD_DECLINED, r"\bcard.{0,40}\b(?:declined|work)")

meaning = neighbours(
    Intent.CARD_DECLINED,
    [
        "My card keeps getting declined",
        "My card works everywhere else but is declined here",
        "Second day running that my card has been declined here",
        "I get an error after entering my card details",
        "card not working on your website",
        "I've tried three different cards and none of them work",
        "I can't check out, the card step fails",
        "Do you block foreign cards? Mine keeps being declined",
    ],
    threshold=0.58,
    unlike=["I got an email that my payment was unsuccessful. How do I try again?"],
)
