"""PNG files with chosen filters and chunks, and damaged ones."""

import struct
import zlib

import numpy as np


def chunk(kind, body):
    return struct.pack('>I', len(body)) + kind + body + struct.pack('>I', zlib.crc32(kind + body))


def filtered(pixels, filters):
    padded = np.pad(pixels.astype(int), ((1, 0), (1, 0)))
    left, above, corner = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    near = np.stack([left, above, corner])
    paeth = np.take_along_axis(near, np.abs(left + above - corner - near).argmin(0)[None], 0)[0]
    guesses = np.stack([0 * left, left, above, (left + above) // 2, paeth])
    rows = pixels - guesses[filters, np.arange(len(pixels))]
    return np.column_stack([filters, rows]).astype(np.uint8).tobytes()


def png(width, height, rows, palette=False, piece=1 << 20):
    stream = zlib.compress(rows)
    parts = [chunk(b'IHDR', struct.pack('>IIBBBBB', width, height, 8, 3 * palette, 0, 0, 0))]
    parts += [chunk(b'PLTE', bytes(range(256)) * 3)] * palette
    parts += [chunk(b'IDAT', stream[at : at + piece]) for at in range(0, len(stream), piece)]
    return b'\x89PNG\r\n\x1a\n' + b''.join(parts) + chunk(b'IEND', b'')


def random_mask(dice):
    """Blocks of a few values, with some noise: long runs and short ones."""
    width, height = int(dice.integers(1, 200)), int(dice.integers(1, 20))
    blocks = dice.choice(dice.integers(0, 256, 4), (height // 3 + 1, width // 20 + 1))
    pixels = blocks.repeat(3, 0).repeat(int(dice.integers(20, 90)), 1)[:height, :width].copy()
    noisy = dice.random(pixels.shape) < dice.choice([0, 0.01, 1])
    pixels[noisy] = dice.integers(0, 256, noisy.sum())
    return pixels.astype(np.uint8)


def damaged(data, dice):
    data, at = bytearray(data), int(dice.integers(len(data)))
    how = dice.integers(4)
    if how == 0:
        del data[at:]
    elif how == 1:
        data[at] ^= 1 << int(dice.integers(8))
    elif how == 2:
        data[at:at] = dice.bytes(int(dice.integers(1, 9)))
    else:
        del data[at : at + int(dice.integers(1, 9))]
    return bytes(data)
