"""The vocabulary of headings. Letter case, and what joins two words, do not matter."""

import re
from collections.abc import Callable, Iterable


def words_of(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def _one_of(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern)
    return lambda heading: compiled.fullmatch(words_of(heading)) is not None


_FILE = r"(image|img|file|photo|picture)( ?(name|file|path|id|index|label))?|fname|path"
_TARGET = r"(tag|label|class|target)(s|es)?"
_TOPIC = r"categor(y|ies)|genres?|topics?"
_ANY_TAGS = rf"(.* )?({_TARGET}|{_TOPIC}|keywords)( ?(ids?|index|names?|list|text))?|attribute ids"

names_a_file = _one_of(_FILE)
names_an_id = _one_of(rf"(?!({_TARGET}|{_TOPIC}) id)((.* )?(id|idx|pid|uid|uuid)|{_FILE})")
may_name_an_id = _one_of(r"name|key|sample|index|row( index)?|item|document")
is_unnamed = _one_of(r"|unnamed \d+|(index )?level \d+")  # As pandas and R head their row names
names_a_person = _one_of(
    r"(patient|participant|subject|speaker|user|author|customer)"
    r"( ?(id|code|name|no|nbr|num|number))?"
)
names_a_split = _one_of(r"(.* )?split|is (valid|val|train|test)|(cv |k ?)?fold|partition")

# The first two never head a feature.
names_the_truth = _one_of(
    rf"(y )?(true|truth|ground truth|gt|gold|actual|obs|observed)( ({_TARGET}|y))?|y (test|val)"
    rf"|{_TARGET} true"
)
names_a_target = _one_of(_TARGET)
names_tags = _one_of(_ANY_TAGS)
names_several_tags = _one_of(rf"(?={_ANY_TAGS}).*((?<!s)s|list)")
names_an_outcome = _one_of(r"y|outcome")
_names_a_text = _one_of(
    r"(.* )?(text|sentence|comment|review|tweet|message|content|body|abstract|description"
    r"|headline|question|utterance)s?"
)

PREDICTION = r"preds?|predict(ed|ions?)?|guess|y ?hat"
SCORE = r"scores?|conf(idence)?|prob(a|as|s|ability|abilities)?|logits?|oof|p"
names_a_prediction = _one_of(rf"(.* )?({PREDICTION})( .*)?")
names_a_score = _one_of(rf"(.* )?({SCORE})( .*)?")


def names_a_text(heading: str) -> bool:
    """Unlike `review_text`, "Good question" may be a text itself."""
    return re.fullmatch(r"[\w-]+|\w+ [Tt]ext", heading) is not None and _names_a_text(heading)


def names_labels(heading: str) -> bool:
    """Whether they are true or predicted. SAS heads its row counter `Obs`."""
    is_truth = names_the_truth(heading) and heading != "Obs"
    return is_truth or names_tags(heading) or names_a_prediction(heading)


def named_in(headings: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether any of these headings has a name among its words."""
    words = "".join(f" {words_of(heading)} |" for heading in headings)
    return lambda name: f" {words_of(name)} " in words
