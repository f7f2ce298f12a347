"""Random damage to text files."""

import re

WORDS = [
    *b'{ } [ ] : , ; " \' # \\ = - < > 0 -1 1e999 nan inf'.split(),
    *b'99999999999999999999 0.5 null true [] {} ""'.split(),
    *(b'', b' ', b'\n', b'\r', b'\0', b'\xff', b'\xef\xbb\xbf', '名'.encode()),
]


def mangled(data, dice):
    tokens = re.findall(rb'[\w.]+|.', data, re.DOTALL)
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(tokens))
        if dice.random() < 0.7:  # values, more often than white space
            at = dice.choice([i for i, token in enumerate(tokens) if token[:1].isalnum()] or [at])
        tokens[at] = dice.choice([*WORDS, *dice.sample(tokens, 3)])
    return b''.join(tokens)
