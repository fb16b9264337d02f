"""Finding out whether the installation works: doctor and drill."""
