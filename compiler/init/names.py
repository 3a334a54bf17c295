"""What the names of columns say. Each pattern is matched against a whole name, in lower case with underscores."""

_OF = r"(?:_(?:answer|output|label|response|result|value|category|class|intent)s?)?"

# The truth, whatever else the file holds.
TRUTH = (
    rf"(?!reference$)_?(?:gold(?:en)?|ground_?truths?|gt|truth|expected|references?|ideal){_OF}|answer_?key"
    r"|(?:final|correct|right|true|target|human|accepted|acceptable)_(?:answer|label|option|choice|output|response)s?"
)
LABEL = r"labels?(?:_text|_name)?|correct"  # as sure, but it may be a verdict on an answer
# An answer, which may be one that some system gave.
ANSWER = (
    r"answers?|targets?|outputs?|response|completion|chosen|summary|highlights|solution|translation|reference"
    r"|(?:gold|golden|ground_truth|expected|reference|true|correct)_(?!context|passage|doc|tool).+"
)
CLASS = r"(?:.*_)?(?:labels?|class(?:es)?|category|categories|intents?|sentiment|tags|rating|score)|slots|entities"
# A list under this name holds several answers, any of which is right.
ACCEPTED = r"(?:.*_)?(?:answers|aliases|references|targets|truths|ideal|accepted|acceptable)"

INPUT = (
    r"(?:.*_)?(?:question|query|prompt|input|instruction|context|passage|document|article|text|body|subject|title"
    r"|message|sentence\d?|premise|hypothesis|problem|content|description)s?|vars"
)
PASSAGE = r"(?:.*_)?(?:context|passage|document)s?"
SYSTEM = r"system(?:_prompt|_message|_instructions?)?|instructions?"
OPTIONS = r"(?:.*_)?(?:choices|options|endings|candidates|alternatives)"
OPTION = r"(?:op|(?:option|choice|answer)_?)?[a-j]|(?:option|choice|ending|sol|answer)_?\d"

BOOKKEEPING = (
    r"(?:.*_)?(?:id|idx|index|uuid|guid|timestamp|annotator|tokens)|[qu]id|source|split|subset|fold|canary|model"
    r"|meta(?:data)?|created|updated|.+_(?:at|by)|lead_time|latency.*|agreement|unnamed:?_\d+|column_1|_(?!expected).*|"
)
# Written with the label, or after it.
HINDSIGHT = (
    r"(?:.*_)?(?:labels?|gold|golden|truths?|ideal|expected|correct|incorrect|rationale|explanation|reasoning|solution"
    r"|equation|cot|predicted|predictions?|pred|chosen|rejected|annotators?|annotations?)(?:_.*)?|exp|models|score"
)
OTHER_ANSWER = r"(?:.*_)?(?:(?:answer|output|response|completion|reference|generation)s?|summary|reply)(?:_.*|\d+)?"
