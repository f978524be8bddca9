"""What commands and the Queue page show. It only reads."""
