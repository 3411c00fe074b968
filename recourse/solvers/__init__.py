"""Methods that answer one applicant at a time, with no training."""
