"""Everything that runs in torch: parents, carving and fine-tuning."""
