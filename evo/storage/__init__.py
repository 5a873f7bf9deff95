"""Files, on a disk or in an object store. Nothing here knows a search or trains."""
