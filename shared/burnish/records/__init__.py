"""Operations on a cell's records: gauge readings, decisions, drift, models, replay and backup."""
