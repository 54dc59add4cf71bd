"""Using a trained model: prediction, metrics, pictures and export."""
