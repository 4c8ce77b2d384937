"""Finds personal data in text, and puts placeholders in its place."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import phonenumbers
from stdnum import iban, luhn

KINDS = {"[EMAIL]": "e-mail address", "[PHONE]": "phone number", "[CARD]": "card number", "[IBAN]": "IBAN"}
NAME = "[NAME]"
Span = tuple[int, int]

# Latin letters only: Chinese or Japanese text runs up to an address without a space.
_W = "0-9A-Za-zÀ-ɏ\u0300-\u036f_"
_EMAIL = re.compile(rf"(?<![{_W}.+-])[{_W}.+-]++(?:['’][{_W}.+-]++)?(?:@|%40)(?:[{_W}-]++\.){{1,10}}[A-Za-z]{{2,}}")
_IBAN = re.compile(rf"(?<![{_W}])(?=([A-Za-z]{{2}} ?\d\d(?:[ -]?[A-Za-z0-9]){{11,30}}))")
_CARD = re.compile(rf"(?<![{_W}])(?<!\d[.,])(?=([2-6]\d{{3}}(?:\d{{9,15}}|(?:(?: ?- ?|[ .] ?)\d{{3,6}}){{2,4}})))")
_NORTH_AMERICAN = re.compile(
    rf"(?<![{_W}$€£#])(?<!\d[.,-])(?:1[ .-])?(?:\(\d{{3}}\)[ -]?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}(?![.,-]?\d)"
)
_GAP = r"(?:\)? ?[-/.] ?|\) ?| ?\(| )?"
_INTERNATIONAL = re.compile(rf"(?<![\d:])(?=(\(?(?:\+ ?|\b00)[1-9](?:{_GAP}\d){{7,15}}))")
_NATIONAL = re.compile(rf"(?<![{_W}])(?<![{_W}][-/.])(?!(?<=\d )[1-9]\d{{0,8}}\b)(?=(\(?\d(?:{_GAP}\d){{6,14}}))")
_END = re.compile(rf"[{_W}](?![{_W}]|[-.]\d)")
_CURRENCY = r"[$€£¥₹]|\b(?:USD|EUR|GBP|INR|CHF|JPY|Rs\.?)"
_NO_PHONE = re.compile(
    r"(?<!\d)(?<!\d[./-])(?:"
    r"(?:19|20)\d\d([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:19|20)?\d\d"  # a date
    r"|\d\d?:\d\d(?::\d\d)?|(?:19|20)\d\d ?- ?(?:19|20)\d\d"  # a time, years
    r"|(?!0\d)\d+(?:[.,]\d+)+"  # a decimal, a version, an IP address
    rf"|\d{{1,3}}(?: \d{{3}}){{1,5}}(?: ?(?:{_CURRENCY}))"
    r")(?![./-]?\d)"
    rf"|(?:{_CURRENCY}) ?\d+(?: \d{{3}}\b)*"
)
_PHONE_CUE = re.compile(
    r"(?i)\b(?:(?:tele)?phone|tel|tel[eé]fono?|t[eé]l[eé]phone|mobile|mob|m[oó]vil|cell|handy|fax|whatsapp"
    r"|call|ring|dial|text|reach|contact|my number)"
    r"(?:\W{1,3}(?:me|us|back|on|at|is|number|no|nr|please|my|es|ist))*\W{0,4}$"
)
_OTHER_CUE = re.compile(
    r"(?i)(?:#|\b(?:order|invoice|ticket|case|ref|reference|id|tracking|serial|transaction|build|version"
    r"|error|code|amount|total)\b\W{0,3}(?:(?:number|no|nr|id|is)\b\W{0,3}){0,2})$"
)
_CARD_CUE = re.compile(r"(?i)card|visa|maestro|tarjeta|karte|carte")
# Where a number without its country code is looked up: those that dial a 0 first, and those that need not.
_WITH_ZERO, _WITHOUT_ZERO = ("DE", "GB", "FR", "IT", "NL", "AU", "JP", "IN"), ("US", "IN", "ES", "IT", "BR")
_LOOKALIKES = str.maketrans("\xa0\u2009\u202f\u2010\u2011\u2012–\uff20\uff0b", "   ----@+")


def _before(cue: re.Pattern[str], text: str, start: int) -> bool:
    return bool(cue.search(text, max(start - 40, 0), start))


def _checked(pattern: re.Pattern[str], text: str, valid: Callable[[str, int], bool]) -> Iterator[Span]:
    """A match may run on into the next word or number, so take its longest valid beginning."""
    done = 0
    for match in pattern.finditer(text):
        start, stop = match.span(1)
        ends = [found.end() for found in _END.finditer(text, start, stop + 2) if start + 6 < found.end() <= stop]
        if start >= done and (end := next((e for e in ends[::-1] if valid(text[start:e], start)), None)):
            yield start, (done := end)


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _cards(text: str) -> Iterator[Span]:
    def valid(written: str, start: int) -> bool:
        digits = _digits(written)
        # One number in ten passes Luhn's check, and helpdesks' own ids have 13 or 14 digits.
        likely = len(digits) in (15, 16) or digits != written or _before(_CARD_CUE, text, start)
        return likely and 13 <= len(digits) <= 19 and luhn.is_valid(digits)

    return _checked(_CARD, text, valid)


def _ibans(text: str) -> Iterator[Span]:
    return _checked(_IBAN, text, lambda written, _: iban.is_valid(written, check_country=False))


def _is_phone(written: str, region: str | None, test: Callable[[phonenumbers.PhoneNumber], bool]) -> bool:
    try:
        return test(phonenumbers.parse(written, region))
    except phonenumbers.NumberParseException:
        return False


def _international(test: Callable[[phonenumbers.PhoneNumber], bool], text: str) -> Iterator[Span]:
    def valid(written: str, start: int) -> bool:
        padded = "+" not in written and _before(_OTHER_CUE, text, start)
        amount = re.fullmatch(r"\+\d+\.\d\d", written)
        return not padded and not amount and _is_phone(re.sub(r"^\(?00", "+", written), None, test)

    return _checked(_INTERNATIONAL, text, valid)


def _north_american(text: str) -> Iterator[Span]:
    return (m.span() for m in _NORTH_AMERICAN.finditer(text) if not _before(_OTHER_CUE, text, m.start()))


def _is_personal_line(number: phonenumbers.PhoneNumber) -> bool:
    # Nearly any ten digits are a valid landline somewhere.
    kinds = phonenumbers.PhoneNumberType
    return phonenumbers.number_type(number) in (kinds.MOBILE, kinds.FIXED_LINE_OR_MOBILE)


def _national(text: str) -> Iterator[Span]:
    text = _NO_PHONE.sub(lambda found: "\0" * len(found[0]), text)

    def valid(written: str, start: int) -> bool:
        digits, end = _digits(written), start + len(written)
        if len(digits) >= 7 and _before(_PHONE_CUE, text, start):
            return True
        if not 9 <= len(digits) <= 12 or _before(_OTHER_CUE, text, start):
            return False
        if digits[0] == "0":
            return any(_is_phone(digits, region, phonenumbers.is_valid_number) for region in _WITH_ZERO)
        if digits != written and re.match(r"[ /]\d", text[end : end + 2]):
            return False  # part of a list of numbers
        regions = _WITHOUT_ZERO[:2] if digits == written else _WITHOUT_ZERO
        return any(_is_phone(digits, region, _is_personal_line) for region in regions)

    return _checked(_NATIONAL, text, valid)


_FINDERS: list[tuple[str, Callable[[str], Iterable[Span]]]] = [
    ("[IBAN]", _ibans),
    ("[PHONE]", partial(_international, phonenumbers.is_valid_number)),
    ("[PHONE]", partial(_international, phonenumbers.is_possible_number)),
    ("[CARD]", _cards),
    ("[PHONE]", _north_american),
    ("[PHONE]", _national),
]
_ENOUGH_DIGITS = re.compile(r"\d(?:\D{0,6}\d){6}")


def find(text: str) -> list[tuple[int, int, str]]:
    """The start, end and placeholder of each e-mail address, IBAN, card number and phone number."""
    found: list[tuple[int, int, str]] = []
    rest = text if text.isascii() else text.translate(_LOOKALIKES)

    def take(placeholder: str, spans: Iterable[Span]) -> str:
        """The text with these blanked out, so that no later finder sees a part of one."""
        pieces, done = [], 0
        for start, end in spans:
            if start >= done:
                found.append((start, end, placeholder))
                pieces += [rest[done:start], "\0" * (end - start)]
                done = end
        return "".join(pieces) + rest[done:]

    if "@" in rest or "%40" in rest:
        rest = take("[EMAIL]", (match.span() for match in _EMAIL.finditer(rest)))
    for placeholder, finder in _FINDERS:
        if not _ENOUGH_DIGITS.search(rest):
            break
        rest = take(placeholder, finder(rest))
    return sorted(found)


def _replace(text: str, spans: Iterable[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, placeholder in spans:
        pieces += [text[done:start], placeholder]
        done = end
    return "".join(pieces) + text[done:]


_WORD = re.compile(r"\[[A-Z]+\]|(?:[^\W\d_]|[\u0300-\u036f])+")
# In a name, these are no part of the person.
_ROLES = """admin agent and billing customer desk dr guest help helpdesk it miss mr mrs ms none not of reply sales
service support system team the unassigned unknown user visitor web"""
# These are names only with a capital letter.
_ALSO_WORDS = """art bank banks bill black book brown can card case cash chase close cook dan dawn day del der
free good grace grant green hall her hope key king lane link long low mark max may page park pay post price
read rich rose short small son van von ward white will wood young"""
_NOT_NAMES, _NEED_CAPITAL = set(_ROLES.split()), set(_ALSO_WORDS.split())
_NOT_A_PERSON = re.compile(
    r"(?:April|May|June|August),? \d|(?<=\d )(?:April|May|June|August)"
    r"|(?:Will|May|Can|Do) (?:I|you|we|it|this)\b"
)


def _plain(word: str) -> str:
    letters = word if word.isascii() else unicodedata.normalize("NFKD", word)
    return re.sub("[\u0300-\u036f]", "", letters).casefold()


def _words(name: str) -> list[str]:
    return [_plain(word) for word in _WORD.findall(_EMAIL.sub("", name)) if word[0] != "["]


def _parts(names: Iterable[str]) -> set[str]:
    return {word for name in names for word in _words(name) if len(word) > 1} - _NOT_NAMES


class People:
    """Everyone whom an export names. Its texts show which of their names are ordinary words too."""

    def __init__(self, names: Iterable[str], texts: Iterable[str] = ()) -> None:
        names = set(names)
        spelt = [*names, *(match[1] for name in names if (match := re.match(r"(\w+\.\w+)@", name)))]  # ann.lee@…
        self.whole = {frozenset(words) for words in map(_words, spelt) if len(set(words) - _NOT_NAMES) > 1}
        self.parts = _parts(names) - _NEED_CAPITAL
        for text in texts if self.parts else ():
            self.parts -= {_plain(word) for word in set(_WORD.findall(text)) if word.islower()}

    def redact(self, text: str, own: Iterable[str]) -> str:
        """`own` are the people of this ticket, for whom a first or last name in any letter case is enough."""
        mine = _parts(own)
        if not (mine or self.whole or self.parts):
            return text
        for name in sorted(mine, key=len, reverse=True):
            if name[0] >= "\u2e80":  # scripts without spaces
                text = text.replace(unicodedata.normalize("NFC", name), NAME)
        words = list(_WORD.finditer(text))
        keys = [_plain(word[0]) for word in words]
        named = set()
        for i, (word, key) in enumerate(zip(words, keys, strict=True)):
            ordinary = word[0].islower() and (key in _NEED_CAPITAL or len(key) < 3)
            if (key in mine or key in self.parts) and not ordinary and not _NOT_A_PERSON.match(text, word.start()):
                named.add(i)
            for stop in range(i + 2, min(i + 5, len(words) + 1)):
                if not re.fullmatch(r"[.,]? |[-'’._]", text[words[stop - 2].end() : words[stop - 1].start()]):
                    break
                if frozenset(keys[i:stop]) in self.whole:
                    named.update(range(i, stop))
        text = _replace(text, ((*words[i].span(), NAME) for i in sorted(named)))
        return re.sub(r"\[NAME\](?:(?:\.? |[-'’])\[NAME\])+", NAME, text)


def redact(text: str, names: Iterable[str] = ()) -> str:
    """The text with placeholders for e-mail addresses, phone and card numbers, IBANs and the people named."""
    text = _replace(text, find(text))
    names = [names] if isinstance(names, str) else list(names)
    return People(names).redact(text, names) if names else text
