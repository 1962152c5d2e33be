"""What users' own environments do, tried through the public interface."""
