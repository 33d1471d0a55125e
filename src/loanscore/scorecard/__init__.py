"""The finished model: building it, its file, scoring, reasons, pricing and export."""
