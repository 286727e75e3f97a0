"""reset password: messages that say “reset password”, “forgot password” or
“changed password”.
"""

from lfstudio import keyword, neighbours

from .intents import Intent

words = keyword(
    Intent.RESET_PASSWORD,
    ["password", "sign in", "log in", "login", "locked"],
    variants={"login": ["log"], "password": ["passwrd", "pasword"]},
)

meaning = neighbours(
    Intent.RESET_PASSWORD,
    [
        "The site doesn't recognise my email and password",
        "Face ID login stopped working and I don't know my password",
        '"Invalid credentials" every time I try to log on',
        "Please send me a password reset link",
        "The app logs me out every time I open it and now I can't sign back in",
        "The forgot password button does nothing",
        "Can you unlock my account please?",
        "I can log in on my laptop but not in the app",
        "I don't remember which email I used to log in",
    ],
    threshold=0.41,
    unlike=["I got an email that my payment was unsuccessful. How do I try again?"],
)
