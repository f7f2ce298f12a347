"""The installed packages, a running job, and real samples."""
