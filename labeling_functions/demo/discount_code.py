"""discount code: messages that say “discount code”, “promo code” or “voucher code”."""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.DISCOUNT_CODE,
    ["discount", "promo code", "coupon", "voucher"],
    variants={"discount": ["promo", "discont"], "coupon": ["cupon"]},
)

meaning = neighbours(
    Intent.DISCOUNT_CODE,
    [
        "promo code wont work",
        "My code is for 30% but only 10% was discounted",
        "I forgot to add my voucher code, can you apply it now?",
        "coupon not applying",
        "Do you have a student discount code?",
        "I have a code for 10 off but it says conditions not met",
        "The code on the back of the catalogue isn't being accepted",
        "Does the coupon work on sale items?",
        "The one-time code is always rejected",
    ],
    threshold=0.44,
    unlike=["You refunded me in store credit but I wanted it back on my card"],
)
