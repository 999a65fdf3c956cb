"""Files to the model. Every quirk of a vendor, version or broken writer ends here."""
