"""One good answer, wrapped as chat models wrap theirs. All of it is invented."""

SAID = "That sounds really hard. What happened at work?"
FORM = 'Strategy: Question\nResponse: "$"'
UNQUOTED = "Strategy: Question\nResponse: $"
NOTE = "Note: I chose this strategy to encourage the user to open up."
ASIDE = "(Note: I kept it to two sentences, as requested.)"
EXPLAINED = "This response acknowledges the user's feelings and invites them to share more."
OFFER = "Let me know if you'd like another version!"

# A filled form, a bare reply and a bare label, in which $ stands for the speech.
_STYLES = {
    "clean": (FORM, "$", "Question"),
    "bold": ('**Strategy:** Question\n\n**Response:** "$"', '**Response:** "$"', "**Question**"),
    "boldout": ('**Strategy**: Question\n**Response**: "$"', "**$**", "**Answer**: Question"),
    "heading": ("### Strategy\nQuestion\n\n### Response\n$", "### Response\n$", "### Answer\nQuestion"),
    "sure": (
        f"Sure! Here's a response:\n\n{FORM}",
        'Sure! Here\'s a response:\n\n"$"',
        "Sure! The best fit is Question.",
    ),
    "certainly": (f"Certainly! {FORM}", 'Certainly! You could say: "$"', "Question."),
    "note": (f"{FORM}\n\n{NOTE}", f"$\n\n{NOTE}", "Question\n\nNote: this helps the user open up."),
    "notenq": (f"{UNQUOTED}\n\n{ASIDE}", f"$ {ASIDE}", "Question (it helps them open up)"),
    "explain": (
        f"{UNQUOTED}\n\n{EXPLAINED}",
        f'"$"\n\n{EXPLAINED}',
        "Question\n\nThis is better than giving Information or sadness.",
    ),
    "numbered": ('1. **Strategy:** Question\n2. **Response:** "$"', "1. $", "1. Question"),
    "bullets": ('- Strategy: Question\n- Response: "$"', "- $", "- Question"),
    "jsonfence": (
        '```json\n{\n  "strategy": "Question",\n  "response": "$"\n}\n```',
        '```json\n{\n  "response": "$"\n}\n```',
        '```json\n{\n  "answer": "Question"\n}\n```',
    ),
    "role": (f"Assistant: {FORM}", "**Supporter:** $", "Assistant: Question"),
    "therapist": ("Strategy: Question\nResponse: Therapist: $", "Therapist: $", "Therapist: Question"),
    "revised": ("Strategy: Question\nRevised response: $", "Improved response: $", "question"),
    "paren": (
        'Strategy: Question (ask about the problem or how the user feels)\nResponse: "$"',
        "$ (Question)",
        "[Question]",
    ),
    "think": (
        f"<think>\nResponse: hmm\n</think>\n\n{FORM}",
        "<think>\nhm\n</think>\n$",
        "<think>x</think>Question",
    ),
    "fence": (f"```\n{UNQUOTED}\n```", "```text\n$\n```", "`Question`"),
    "nods": ("Strategy: Question\nResponse: *nods* $", "*nods sympathetically* $", "*Question*"),
    "smiling": ('Strategy: Question\nResponse: "(smiling) $"', "$ (smiles warmly)", "(Question)"),
    "offer": (f"{UNQUOTED}\n\n{OFFER}", f"$\n\n---\n\n{OFFER}", f"Question\n\n{OFFER}"),
    "next_turn": (f"{UNQUOTED}\nUser: My boss.\nAssistant: I see.", "$\n\nUser: My boss.", "Question\nUser: Hm."),
    "xml": ("<strategy>Question</strategy>\n<response>$</response>", "<response>$</response>", "<Question>"),
}
STYLES = {name: tuple(each.replace("$", SAID) for each in texts) for name, texts in _STYLES.items()}
