"""MPEG-TS (ISO/IEC 13818-1): makes fragments of a stream while it arrives. No I/O."""
