"""Other libraries, and plain loops where no library does the job, at their best settings."""
