"""The views of the dataset's images: the list in the sidebar, and the grid."""
