"""Files of many documents: JSON, CSV and Parquet."""
