"""The types that cross a boundary: submissions, events, messages, reasons and settings."""
