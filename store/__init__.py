"""Tables, blobs, events, and the transactions that several roles share."""
