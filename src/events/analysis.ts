export const analysisEvents = {};
