"""Who is given the favourable answer, and who bears the mistakes?"""
