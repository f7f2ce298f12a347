"""Why a trained model scores badly."""
