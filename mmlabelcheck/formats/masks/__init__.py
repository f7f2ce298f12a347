"""Masks: images whose values are labels.

Plain 8-bit grey and palette PNGs are inflated with libdeflate and counted by the C extension. Every
other file, and any with a bad checksum or an unusual chunk, goes to Pillow or OpenCV as the trainer
calls them. So the verdict on a file is always the trainer's.
"""
