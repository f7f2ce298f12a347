"""What a loader does to stored labels. Nothing here touches a file."""
