"""What names mean, in plain words. Data that grows: add new names here."""
