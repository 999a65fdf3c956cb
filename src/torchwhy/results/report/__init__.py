"""All that the HTML report shows. The page draws these figures and computes none."""
