"""Can the probabilities be taken at face value, and where should the line be drawn?"""
