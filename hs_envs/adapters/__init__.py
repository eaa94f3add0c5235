"""The Gymnasium and PettingZoo environments, which are thin adapters over `Worlds`."""
