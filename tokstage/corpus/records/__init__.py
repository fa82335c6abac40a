"""Files of many documents: JSON, CSV, Parquet and Arrow."""
