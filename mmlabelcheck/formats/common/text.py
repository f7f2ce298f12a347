"""Text files that a trainer may fail to decode."""

from __future__ import annotations

import codecs

_MARKS = (
    (codecs.BOM_UTF8, 'utf-8-sig'),
    (codecs.BOM_UTF32_LE, 'utf-32'),
    (codecs.BOM_UTF32_BE, 'utf-32'),
    (codecs.BOM_UTF16_LE, 'utf-16'),
    (codecs.BOM_UTF16_BE, 'utf-16'),
)
UNKNOWN_ENCODING = 'an unknown encoding'
_NAMES = {
    'utf-8-sig': 'UTF-8 with a byte order mark (BOM)',
    'utf-8': 'UTF-8',
    'utf-16': 'UTF-16',
    'utf-16-le': 'UTF-16',
    'utf-16-be': 'UTF-16',
    'utf-32': 'UTF-32',
}


def decode_text(data: bytes, expected: str = 'utf-8') -> tuple[str, str]:
    """The text, and the codec that it takes if ``expected`` does not do; else ''."""
    codec = next((codec for mark, codec in _MARKS if data.startswith(mark)), None)
    if not codec and b'\0' in data[:2]:
        codec = 'utf-16-be' if data[0] == 0 else 'utf-16-le'
    if codec:
        return data.decode(codec, 'replace'), codec
    for codec in (expected, 'utf-8'):
        try:
            return data.decode(codec), '' if codec == expected else codec
        except UnicodeDecodeError:
            continue
    # Only for reading on. In GBK and Shift JIS a character's second byte can be a backslash.
    try:
        return data.decode('gb18030'), UNKNOWN_ENCODING
    except UnicodeDecodeError:
        return data.decode('latin-1'), UNKNOWN_ENCODING


def encoding_name(codec: str) -> str:
    return _NAMES.get(codec, 'an encoding other than UTF-8, such as GBK or Latin-1')
