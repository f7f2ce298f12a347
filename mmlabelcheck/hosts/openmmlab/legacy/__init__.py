"""Configs of MMSegmentation 0.x and MMDetection 2.x, read without those libraries."""
