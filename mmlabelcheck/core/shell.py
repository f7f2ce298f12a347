"""Commands that a user can paste into the shell of this system."""

from __future__ import annotations

import os
import re
import shlex
from typing import Sequence

from mmlabelcheck.core.words import printable

_PLAIN = r'\w./\\:=+-'  # these characters mean nothing to cmd.exe and to PowerShell
# Inside double quotes, PowerShell expands $name, and cmd.exe expands %name%.
_EXPANDED = re.compile(r'\$[\w:]|%.*%')
# No spelling of these is read alike by both.
_UNSPELLABLE = re.compile(r'["`\u201c-\u201e]|\$(?=[({$?^])')


def shell(words: Sequence[str]) -> str:
    """A command line that the shell splits into these words."""
    return ' '.join(map(quote_for_windows if os.name == 'nt' else quote_for_posix, words))


def quote_for_posix(word: str) -> str:
    if printable(word) == word:
        return shlex.quote(word)
    data = word.encode('utf-8', 'surrogateescape')
    return "$'" + ''.join(f'\\x{byte:02x}' for byte in data) + "'"


def quote_for_windows(word: str) -> str:
    """For cmd.exe and PowerShell alike.

    A character that cannot be spelled is shown as its code. The command then fails to find that
    name, but it never runs a part of it.
    """
    word = _UNSPELLABLE.sub(_show_code, printable(word))
    if re.fullmatch(f'[{_PLAIN}]+', word):
        return word
    if _EXPANDED.search(word):
        # A quote after each $ and % ends the name. PowerShell joins such pieces only if the word
        # starts without a quote. A backslash goes inside, since it would escape the quote.
        if re.match(rf'\\*(?!\\)[{_PLAIN}]', word):
            return re.sub(rf'(\\*[^{_PLAIN}])+', r'"\g<0>"', word)
        word = re.sub('[$%]', _show_code, word)
    return '"' + re.sub(r'\\+$', r'\g<0>\g<0>', word) + '"'


def _show_code(character: re.Match[str]) -> str:
    return f'\\u{ord(character[0]):04x}'


def make_path_argument(path: str) -> str:
    """A path that no command takes for an option, and no shell for a variable."""
    return f'./{path}' if path.startswith(('-', '$', '%')) else path
