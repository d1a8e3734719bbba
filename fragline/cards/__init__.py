"""What a card's folders and names say of its recordings. No I/O."""
