"""What limits a start: free slots, reservations, and sensors that would crowd a pool."""
