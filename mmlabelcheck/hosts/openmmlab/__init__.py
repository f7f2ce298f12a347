"""MMSegmentation and MMDetection, through their own dataset classes and registries."""
