"""MRI slices: filters, augmentation and embeddings."""
