"""What finding and hiding private things costs, and how much is missed."""
