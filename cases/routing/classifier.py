"""A naive Bayes classifier, fitted on examples.csv when imported. Its confidence is its own probability."""

from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

EXAMPLES = pd.read_csv(Path(__file__).with_name("examples.csv"))
MODEL = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5)), MultinomialNB(alpha=0.1))
MODEL.fit(EXAMPLES["text"], EXAMPLES["queue"])


def classify(ticket: str) -> dict[str, str | float]:
    probabilities = MODEL.predict_proba([ticket])[0]
    return {"queue": str(MODEL.classes_[probabilities.argmax()]), "confidence": round(float(probabilities.max()), 3)}
